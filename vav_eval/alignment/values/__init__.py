"""The fitting that ``arp-w``, ``arp-reward`` and ``arp-q`` share."""
