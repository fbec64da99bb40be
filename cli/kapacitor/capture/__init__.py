"""Getting sessions to the server, by import or live capture.

    import:  selection -> importing ----------> uploader
    live:    hook_call -> worker -> spool -> sending -> uploader

Both end in `gate.upload_if_allowed`, which asks `privacy` once more before anything leaves the machine.
"""
