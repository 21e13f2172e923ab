"""A model of what Claude Code puts into its first request.

Every rule and size here was measured on version 2.1.358; `tests/audit/test_real_client.py` checks them again.
"""
