"""The demo: a recording through both running nodes, before and after."""
