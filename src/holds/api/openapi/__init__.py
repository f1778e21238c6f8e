"""The OpenAPI document at /openapi.json, and the reference at /docs that is made from it.

operations   what an operation is, and those of Litestar's handlers
tuned        the operations that the front answers itself
glossary     what fields and error codes mean
schemas      JSON Schemas and examples, from the structs
document     puts them together
page         /docs
"""
