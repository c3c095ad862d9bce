"""The simulated atmosphere of `tcw demo` and the tests."""
