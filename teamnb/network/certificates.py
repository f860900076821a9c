"""The hub's own certificate authority, and the keys and certificates that it signs."""

import hashlib
import os
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

import portalocker
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from teamnb.domain.errors import InvalidError, SetupError
from teamnb.domain.hosts import ip_address
from teamnb.store.home import open_private, write_atomically

_PEM = serialization.Encoding.PEM
_YEARS = 20
Key = ec.EllipticCurvePrivateKey


def new_key() -> Key:
    return ec.generate_private_key(ec.SECP256R1())


def key_text(key: Key) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def read_key(text: bytes) -> Key:
    key = serialization.load_pem_private_key(text, None)
    assert isinstance(key, Key)
    return key


def key_digest(key: ec.EllipticCurvePublicKey) -> str:
    """A member's identity. Names in a certificate count for nothing."""
    encoded = key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    return hashlib.sha256(encoded).hexdigest()


def key_in_certificate(der: bytes) -> str:
    key = x509.load_der_x509_certificate(der).public_key()
    return key_digest(key) if isinstance(key, ec.EllipticCurvePublicKey) else ""


def signing_request(key: Key) -> str:
    builder = x509.CertificateSigningRequestBuilder().subject_name(_name("teamnb member"))
    return builder.sign(key, hashes.SHA256()).public_bytes(_PEM).decode()


def key_in_request(text: str) -> ec.EllipticCurvePublicKey:
    """The public key of a joiner who has proved that it holds the private one."""
    try:
        request = x509.load_pem_x509_csr(text.encode())
        key = request.public_key()
    except ValueError:
        raise InvalidError("The certificate request cannot be read.") from None
    if not isinstance(key, ec.EllipticCurvePublicKey) or not request.is_signature_valid:
        raise InvalidError("The certificate request must be signed with an elliptic-curve key.")
    return key


def is_issued_by(identity: Path, authority: str) -> bool:
    issuer = x509.load_pem_x509_certificate(authority.encode()).subject
    return x509.load_pem_x509_certificate(identity.read_bytes()).issuer == issuer


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _usage(authority: bool) -> x509.KeyUsage:
    return x509.KeyUsage(not authority, False, False, False, False, authority, authority, False, False)


def _sign(
    key: ec.EllipticCurvePublicKey, subject: x509.Name, signer: Key, issuer: x509.Name, *extensions: x509.ExtensionType
) -> x509.Certificate:
    now, is_authority = datetime.now(UTC), subject == issuer
    builder = (
        # It starts a day ago, so that a member whose clock is behind can use it at once.
        x509.CertificateBuilder(issuer, subject, key, x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=365 * _YEARS))
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
        .add_extension(_usage(is_authority), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    return builder.sign(signer, hashes.SHA256())


def certificates_folder(home: Path) -> Path:
    (home / "certificates").mkdir(mode=0o700, exist_ok=True)
    return home / "certificates"


class Authority:
    """Made on first use and kept in the home folder, key and certificate in one file so that they cannot part."""

    def __init__(self, home: Path) -> None:
        self._folder = certificates_folder(home)
        path = self._folder / "authority.pem"
        with open_private(self._folder / "lock") as lock:
            portalocker.lock(lock, portalocker.LOCK_EX)
            if not path.exists():
                key, name = new_key(), _name(f"teamnb {os.urandom(4).hex()}")
                write_atomically(path, key_text(key) + _sign(key.public_key(), name, key, name).public_bytes(_PEM))
        try:
            self._key = read_key(path.read_bytes())
            self._certificate = x509.load_pem_x509_certificate(path.read_bytes())
        except ValueError:
            raise SetupError(f"{path} is damaged. Restore it, or delete it and invite every member again.") from None
        self.pem = self._certificate.public_bytes(_PEM).decode()

    def _issue(self, key: ec.EllipticCurvePublicKey, name: str, *extensions: x509.ExtensionType) -> bytes:
        return _sign(key, _name(name), self._key, self._certificate.subject, *extensions).public_bytes(_PEM)

    def member_certificate(self, key: ec.EllipticCurvePublicKey) -> str:
        return self._issue(key, "teamnb member", x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])).decode()

    def server_file(self, hosts: list[str]) -> Path:
        """A fresh key and certificate for these names and addresses."""
        key, path = new_key(), self._folder / "server.pem"
        names = x509.SubjectAlternativeName([_alternative_name(host) for host in dict.fromkeys(hosts)])
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        write_atomically(path, key_text(key) + self._issue(key.public_key(), "teamnb hub", names, usage))
        return path


def _alternative_name(host: str) -> x509.GeneralName:
    if address := ip_address(host):
        return x509.IPAddress(address)
    try:
        return x509.DNSName(host.encode("idna").decode())
    except UnicodeError:
        raise InvalidError(f"{host!r} is not a host name. Give a name or an address of this machine.") from None


def server_context(authority: Authority, certificate: str | Path, key: str | None) -> ssl.SSLContext:
    context = _strict(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise SetupError(f"Cannot use tls_certificate={str(certificate)!r} with tls_key={key!r}: {error}.") from None
    context.load_verify_locations(cadata=authority.pem)
    # A joiner has no certificate yet. Without one, the server offers nothing but joining, and says so.
    context.verify_mode = ssl.CERT_OPTIONAL
    # A ticket would reach a client's reading thread while another thread writes, which can lose what is written.
    context.num_tickets = 0
    return context


def client_context(authority: str | None, identity: Path | None) -> ssl.SSLContext:
    """Trusts only the authority in the letter, or with none there, the system's."""
    context = _strict(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    try:
        context.load_verify_locations(cadata=authority) if authority else context.load_default_certs()
    except ssl.SSLError, TypeError, ValueError:
        raise InvalidError("The certificate in this letter cannot be read. Ask for a new letter.") from None
    if identity:
        context.load_cert_chain(identity)
    return context


def _strict(context: ssl.SSLContext) -> ssl.SSLContext:
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
