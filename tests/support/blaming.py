"""Asks about code in this process, as a command in some folder would."""

from kapacitor.code.site import Site
from kapacitor.local.checkout import inspect
from kapacitor.remote.client import Client
from kapacitor.remote.headers import caller_headers


def site_of(person, folder):
    checkout = inspect(str(folder))
    client = Client(person.url, person.token)
    client.headers = caller_headers(checkout, None)
    return Site(checkout, client, [str(folder)], None)
