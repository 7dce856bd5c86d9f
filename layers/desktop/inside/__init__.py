"""What runs inside the sandbox, where this folder is /tmp/desktop. It imports nothing of Mirror Bot."""
