"""The Kapacitor server: stores coding-agent sessions and answers for them."""

import kapacitor.aliases  # noqa: F401
