"""A profile of the Compose file, with local programs in place of its containers."""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

from api import Api
from compose import compose_services, free_ports, image_commands, mounted
from job import oncesink

from tests.harness import BINARY, ROOT, unique, wait_for
from tests.harness.process import Process
from tests.harness.worker import Worker

ORDERS = 100


def programs_of(server):
    """The folder of the programs that tools/dev/SERVER.yml lists. The first call installs them."""
    script = 'source tools/dev/common.sh; source tools/dev/environment.sh; environment_of "$1"'
    call = ["bash", "-ec", script, "-", f"tools/dev/{server}.yml"]
    return subprocess.check_output(call, cwd=ROOT, text=True).strip() + "/bin"


def docker_stop(server):
    server.process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        server.wait(10)
    server.kill()


class Profile(contextlib.ExitStack):
    """Tests share their servers, so `name` stands for "orders" in each file that this reads."""

    def __init__(self, profile, kafka, folder):
        super().__init__()
        self.services, self.kafka, self.folder = compose_services(profile), kafka, folder
        self.worker_service = self.services[f"worker-{profile}"]
        self.name = kafka.create_topic(unique("test"), 6)
        self.callback(kafka.delete_matching, self.name)
        self.addresses = {"kafka:9092": kafka.bootstrap}
        # These replace the variables of the same names, in each service that has them.
        self.variables = {"API_LISTEN": f"127.0.0.1:{free_ports()}"}
        self.orders = {}

    def local(self, text):
        """With the address of a local server for each of a container."""
        address = rf"(?<![\w.-])({'|'.join(self.services)}):\d+"
        return re.sub(address, lambda found: self.addresses[found[0]].split("//")[-1], text)

    def read(self, service, path):
        return Path(mounted(service, path)).read_text().replace("orders", self.name)

    def environment(self, service):
        own = service.get("environment", {})
        return {name: self.variables.get(name, self.local(own[name])) for name in own}

    def call(self, service, words):
        """A container's command, with its variables, and its files where they are on this machine."""
        files = {volume["target"]: volume["source"] for volume in service["volumes"]}
        variables = [f"{name}={value}" for name, value in self.environment(service).items()]
        return ["env", *variables, *(files.get(word, self.local(word)) for word in words)]

    def is_healthy(self, service):
        kind, *words = service["healthcheck"]["test"]
        assert kind == "CMD"
        return subprocess.run(self.call(service, words), capture_output=True).returncode == 0

    def start(self, service, words):
        """Runs a server until its health check passes. Its folder stands for its volume."""
        (volume := self.folder / "volume").mkdir(exist_ok=True)
        call = ["env", f"--chdir={volume}", *self.call(service, words)]
        server = Process(call, self.folder / f"{unique('server')}.log")
        self.callback(docker_stop, server)
        wait_for(lambda: server.process.poll() is not None or self.is_healthy(service), "health")
        assert server.process.poll() is None, server.log
        return server

    def send_orders(self):
        """Sends what the producer's script would. Each call has new IDs."""
        stand_ins = f"""kafka-topics.sh() {{ :; }}; kafka-console-producer.sh() {{ cat; }}
            sleep() {{ :; }}; date() {{ echo {unique("run")}; }}; source "$1" """
        script = mounted(self.services["producer"], "/produce.sh")
        variables = os.environ | {"ORDERS": str(ORDERS), "KAFKA_BOOTSTRAP": self.kafka.bootstrap}
        lines = subprocess.check_output(["bash", "-c", stand_ins, "-", script], env=variables)
        sender = self.kafka.sender(self.name)
        for line in lines.splitlines():
            key, value = line.split(b"\t")
            sender.send(self.name, value, key)
            order = json.loads(value)
            self.orders[order["event_id"]] = order
        sender.flush()

    def deliver_orders(self):
        """Runs the worker as its container would, and then until it has read all."""
        command, health = image_commands()
        config = self.folder / "worker.json"
        config.write_text(self.read(self.worker_service, command[-1]))
        program = self.call(self.worker_service, [str(BINARY)])
        self.send_orders()
        with Worker(config, program=program) as worker:
            api = Api(worker)
            # The log hides what a variable holds.
            api.url = f"http://{self.variables['API_LISTEN']}"
            api.await_state("running")
            oncesink(*health[1:-1], config, program=program)
            assert worker.terminate() == 0
        # Such a warning would mean that the profile's settings weaken the sink's promise.
        assert not re.search(r" warning .*(fence|fsync|replica)", worker.log), worker.log
        totals = oncesink("run", config, "--until-idle", program=program).stdout
        count = len(self.orders)
        assert f"read {count * 6 // 5}, written {count}, duplicates {count // 5}," in totals
        oncesink("verify", config, program=program)

    def assert_each_once(self, rows):
        stored = [(row["event_id"], row["customer"], row["cents"]) for row in rows]
        sent = [(id, order["customer"], order["cents"]) for id, order in self.orders.items()]
        assert sorted(stored) == sorted(sent)

    def spent(self):
        """The sum of each customer's orders."""
        sums = {}
        for order in self.orders.values():
            sums[order["customer"]] = sums.get(order["customer"], 0) + order["cents"]
        return sums
