"""Count the issuer and OCSP hosts named by the certificates that a fleet presents."""
import collections
import datetime
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.backends import default_backend
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import AuthorityInformationAccessOID as Access, NameOID

BACKEND = default_backend()


def issue(number, key):
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"node{number}.fleet.example")])
    chain = "/".join(f"intermediate-{number}-{n:04}" for n in range(20))
    places = [x509.AccessDescription(method, x509.UniformResourceIdentifier(f"http://pki{n}.fleet.example/{chain}"))
              for n in range(3) for method in (Access.OCSP, Access.CA_ISSUERS)]
    builder = x509.CertificateBuilder(name, name, key.public_key(), number + 1,
                                      datetime.datetime(2019, 1, 1), datetime.datetime(2021, 1, 1))
    builder = builder.add_extension(x509.AuthorityInformationAccess(places), critical=False)
    return builder.sign(key, hashes.SHA256(), BACKEND).public_bytes(serialization.Encoding.DER)


def hosts(der):
    certificate = x509.load_der_x509_certificate(der, BACKEND)
    access = certificate.extensions.get_extension_for_class(x509.AuthorityInformationAccess)
    return {urlsplit(place.access_location.value).netloc for place in access.value}


def main():
    key = ec.generate_private_key(ec.SECP256R1(), BACKEND)
    fleet = [issue(number, key) for number in range(50)]
    seen = collections.Counter()
    for _ in range(800):
        for der in fleet:
            seen.update(hosts(der))
    print(len(seen), "hosts")


main()
