"""Visiting the web page over plain HTTP, without a browser."""

import html
import re


def new_token(farm, role, **fields):
    response = farm.api.post("/tokens", json={"role": role, **fields})
    assert response.status_code == 201, response.text
    return response.json()


def web_client(farm, token=None):
    """A client of the pages, which keeps cookies and follows no redirect."""
    client = farm.client(token)
    client.base_url = farm.url
    return client


def sign_in(client, token):
    response = client.post("/sign-in", data={"token": token})
    assert response.status_code == 303, response.text
    return response


def csrf_of(client):
    return re.search(r'name="csrf"[^>]* (?:value|content)="(\w+)"', client.get("/").text)[1]


def is_sent_to_sign_in(response):
    return response.status_code == 303 and response.headers["location"].startswith("/sign-in")


def text_of(response):
    assert response.headers["content-type"].startswith("text/html"), response.text
    return html.unescape(re.sub(r"<[^>]*>", " ", response.text))
