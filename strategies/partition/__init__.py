"""Which regions exist, and which of them gets the next trial."""
