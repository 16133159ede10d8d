"""From open runs to a published dataset. Nothing here knows a vendor."""
