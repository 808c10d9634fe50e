import subprocess


def make_certificates(folder):
    """Writes ca, server and client, each as .crt and .key. The server's name is localhost."""

    def make(name, *extra):
        subprocess.run(
            f"openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name} -keyout {name}.key -out {name}.crt".split()
            + list(extra),
            cwd=folder,
            check=True,
            capture_output=True,
        )

    make("ca")
    for name, host in ("server", "localhost"), ("client", "elsewhere.example"):
        make(name, "-CA", "ca.crt", "-CAkey", "ca.key", "-addext", f"subjectAltName=DNS:{host}")


def pem_as_property(path):
    """For a broker, since Kafka 2.8 reads a key file only if it is encrypted."""
    return path.read_text().replace("\n", "\\n")
