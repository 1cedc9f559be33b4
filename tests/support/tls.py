"""Certificates for tests' own servers and clients."""

import subprocess


def certificate(folder, name):
    """The files of a self-signed certificate for 127.0.0.1, and of its key."""
    files = folder / f"{name}.pem", folder / f"{name}.key"
    request = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", files[0], "-keyout", files[1]], check=True, capture_output=True)
    return files
