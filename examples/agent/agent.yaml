# The agent may install from PyPI and ask one API. It never gets that API's key.
version: 1
extends: [python]
environment:
  API_URL: https://api.example.org
secrets:
  token: {from_env: API_TOKEN}
network:
  mode: proxy
  allow: ["pypi.org:443", "files.pythonhosted.org:443"]
  http:
    - host: api.example.org
      methods: [POST]
      paths: ["/v1/*"]
      headers: {Authorization: {secret: token, template: "Bearer {}"}}
