"""Workers that serve the API, and a client for it."""

import re

import requests

from tests.harness import unique, wait_for
from tests.harness.worker import Worker


class Api:
    """Keeps every answer, so that a test can search them."""

    def __init__(self, worker, token=None):
        self.worker, self.answers = worker, []
        worker.await_log("the API listens on")
        self.url = re.search(r"listens on (\S+),", worker.log)[1]
        self.session = requests.Session()
        self.session.trust_env = False
        if token:
            self.session.headers["Authorization"] = f"Bearer {token}"

    def request(self, method, path, **options):
        answer = self.session.request(method, self.url + path, timeout=70, **options)
        self.answers.append(f"{answer.headers}\n{answer.text}")
        return answer

    def call(self, method, path, body=None, status=200, **options):
        answer = self.request(method, path, json=body, **options)
        assert answer.status_code == status, answer.text
        is_json = answer.headers.get("Content-Type") == "application/json"
        return answer.json() if is_json else answer.text

    def get(self, path, status=200, **options):
        return self.call("GET", path, status=status, **options)

    def refusal(self, method, path, body=None, status=400, **options):
        error = self.call(method, path, body, status, **options)
        assert error.keys() == {"error_code", "message"} and error["error_code"] == status
        return error["message"]

    def states(self, name):
        """The connector's, and then each task's."""
        status = self.get(f"/connectors/{name}/status")
        return [status["connector"]["state"], *(task["state"] for task in status["tasks"])]

    def await_states(self, name, *states):
        wait_for(lambda: self.states(name) == list(states), f"the states {states}")

    def metric(self, name, **labels):
        """None if there is no such sample."""
        for line in self.get("/metrics").splitlines():
            fits = all(f'{label}="{value}"' in line for label, value in labels.items())
            if line.startswith(f"oncesink_{name}{{") and fits:
                return float(line.split()[-1])
        return None

    def await_state(self, state, **labels):
        wait_for(
            lambda: self.metric("connector_state", state=state, **labels) == 1, f"state {state}"
        )


def serve(job, *flags, **api):
    """Starts a worker of the job's file."""
    job.worker_keys["api"] = {"listen": "127.0.0.1:0"} | api
    return Api(job.start(*flags), api.get("token"))


class Cluster:
    """Workers whose file has no connectors. The job's commands use that file too."""

    def __init__(self, job, *allow):
        self.job, self.name = job, unique("cluster")
        self.topic = "oncesink-cluster-" + self.name
        self.file = {
            "kafka": job.properties,
            "api": {"listen": "127.0.0.1:0"},
            "cluster": {"name": self.name, "allow": list(allow) or None},
        }
        job.file = self.write

    def write(self):
        return self.job.save(self.file)

    def start(self):
        self.job.workers.append(Worker(self.write()))
        api = Api(self.job.workers[-1], self.file["api"].get("token"))
        wait_for(lambda: api.request("GET", "/connectors").ok, "the cluster's topic")
        return api

    def create(self, api, **more):
        body = {"name": self.job.name, "config": self.job.connector} | more
        return api.call("POST", "/connectors", body, 201)
