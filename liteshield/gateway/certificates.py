"""Makes the sandbox's own certificate authority, and the TLS settings for both sides of the gateway.

The authority signs one certificate for each host and is then forgotten, so it can never vouch for another.
"""

import contextlib
import datetime
import ipaddress
import os
import ssl
import warnings
from collections.abc import Iterator

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, pkcs12
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from liteshield.gateway import launcher_pipe
from liteshield.gateway.settings import Host, StartError

# Debian, Fedora, SUSE and Alpine, as the base preset shows them.
_PUBLIC_AUTHORITIES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_KEY_FILE = "/tmp/key.pem"
_PROTOCOLS = ["http/1.1"]
_END = b"-----END CERTIFICATE-----"
_USAGES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment", "key_agreement"),
    *("key_cert_sign", "crl_sign", "encipher_only", "decipher_only"),
)


class Authority:
    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(f"LiteShield gateway {os.urandom(8).hex()}")
        self._certificate = (
            self._draft(self._name, self._key, "key_cert_sign")
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .sign(self._key, hashes.SHA256())
        )

    def trust_files(self) -> list[bytes]:
        """Itself in PEM, then with the public authorities in PEM, and those for Java."""
        own = self._certificate.public_bytes(Encoding.PEM)
        every = own + _read_public_authorities()
        entries = [pkcs12.PKCS12Certificate(each, b"%d" % number) for number, each in enumerate(_parse(every))]
        return [own, every, pkcs12.serialize_java_truststore(entries, NoEncryption())]

    def context_for_clients(self, host: Host) -> ssl.SSLContext:
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = (
            self._draft(_name("LiteShield gateway"), key, "digital_signature")
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.SubjectAlternativeName([_alternative_name(host.name)]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .sign(self._key, hashes.SHA256())
        )
        with open(_KEY_FILE, "wb") as file:  # The ssl module takes keys only from files. This one is in memory.
            file.write(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
            file.write(certificate.public_bytes(Encoding.PEM))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(_KEY_FILE)
        context.set_alpn_protocols(_PROTOCOLS)
        context.options |= ssl.OP_NO_RENEGOTIATION
        context.sni_callback = lambda _socket, name, _context: _check_server_name(host, name)
        return context

    def _draft(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, usage: str) -> x509.CertificateBuilder:
        now = datetime.datetime.now(datetime.UTC)
        return (
            x509.CertificateBuilder(self._name, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(days=1))
            .not_valid_after(now + datetime.timedelta(days=3650))
            .add_extension(x509.KeyUsage(**{each: each == usage for each in _USAGES}), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
        )


def context_for_server(host: Host) -> ssl.SSLContext:
    """It verifies the certificate and the name."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(_PROTOCOLS)
    if host.authority_file:
        try:
            context.load_verify_locations(host.authority_file)
        except OSError:
            message = f"the `ca` for {host.url} holds no certificate ({host.authority_origin})"
            raise StartError(message, "name a file in PEM format") from None
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    elif bundle := _find_public_authorities():
        context.load_verify_locations(bundle)
    return context


def _check_server_name(host: Host, name: str | None) -> int | None:
    if name is None or name.lower().removesuffix(".") == host.name:
        return None
    launcher_pipe.report("unclear", f"{host.url}: its TLS handshake names another site, {name}")
    return ssl.ALERT_DESCRIPTION_UNRECOGNIZED_NAME


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _find_public_authorities() -> str | None:
    return next((path for path in _PUBLIC_AUTHORITIES if os.path.isfile(path) and os.path.getsize(path)), None)


def _read_public_authorities() -> bytes:
    if not (path := _find_public_authorities()):
        return b""
    with open(path, "rb") as file:
        return file.read()


def _parse(bundle: bytes) -> Iterator[x509.Certificate]:
    """Some old roots break today's rules. One that the library cannot read must not take the others with it."""
    with warnings.catch_warnings(action="ignore"):
        for block in bundle.split(_END)[:-1]:
            with contextlib.suppress(ValueError, x509.InvalidVersion):
                yield x509.load_pem_x509_certificate(block + _END)
