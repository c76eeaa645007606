"""`atcsense evaluate`: measures accuracy on labelled transmissions, as a site's acceptance test."""
