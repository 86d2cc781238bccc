"""Open a slide of any format, read it at any scale, and find its bare glass."""
