"""A storage location, and a path parameter for it to map."""

OUT = [{"name": "Out", "type": "PATH"}]


def add_location(farm, **roots):
    response = farm.api.post("/storage-locations", json={"name": "proj", "roots": roots})
    assert response.status_code == 201, response.text
    return response.json()["id"]
