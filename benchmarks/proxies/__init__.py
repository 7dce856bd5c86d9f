"""Approval proxies side by side."""
