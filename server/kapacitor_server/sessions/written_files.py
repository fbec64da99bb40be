"""Which files a tool call wrote. Activities know the edit tools, and `edit_lines` knows the shell as well."""

INDEXED_EDITS = """(
    SELECT tenant_id, stream_id, event_index, 'edit'::text AS kind, path AS subject, file_name, ''::text AS detail,
           false AS failed, at
    FROM edit_lines WHERE tenant_id = :tenant AND strpos('/' || path, '/.claude/plans/') = 0)"""
"""The rows of `edit_lines` with the columns of `activities`, which hold most of them too. A plan is not code."""

CALL_WROTE_NOTHING = """EXISTS (
    SELECT FROM activities failure
    WHERE failure.tenant_id = :tenant AND failure.stream_id = a.stream_id AND failure.event_index = a.event_index
      AND failure.kind = 'failure'
      AND (failure.detail ^@ ANY(:never_ran) OR NOT EXISTS (
          SELECT FROM edit_lines l
          WHERE l.tenant_id = :tenant AND l.stream_id = a.stream_id AND l.event_index = a.event_index AND l.by_shell)))"""
"""A condition on the edit `a`. A command may write its file and fail afterwards, so it counts unless it never ran."""
