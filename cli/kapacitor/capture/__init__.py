"""Getting sessions to the server, by import or live capture.

    import:  selection -> importing ---------------> gate -> uploader
    live:    hook_call -> worker -> spool -> sending -> gate -> uploader

Both end in `gate.upload_if_allowed`, which asks `privacy` once more before anything leaves the machine.
"""
