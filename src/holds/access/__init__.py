"""Who may do what, and the record of who did.

scopes      what a caller may be allowed
keys        finds the caller behind a key, from memory
key_store   makes, lists and revokes keys
audit       writes the audit log: `node.audit.record(actor, action, subject)`
archive     moves its old months to files
"""
