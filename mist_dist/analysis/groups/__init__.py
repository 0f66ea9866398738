"""How the groups that metadata makes differ."""
