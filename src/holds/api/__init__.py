"""The HTTP interface.

front       takes every request, and itself answers those that move money
admission   sheds load
guard       checks keys and scopes on the site's routes
commands    the POSTs under /v1 that go to the engine
webhooks    the processors' endpoints
openapi     /openapi.json and /docs; openapi.operations says how a handler describes itself
site        the Litestar application, which serves everything in routes/
"""
