"""The benchmark and the soak test. Both run inside tests/lib/with-cluster and tests/lib/in-sandbox."""
