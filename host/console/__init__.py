"""The rig's web page: a view on a `Station`, which drives the same `Link` as the commands do."""
