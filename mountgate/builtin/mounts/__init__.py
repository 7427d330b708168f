"""The reference's parts that back volumes, mount them in containers, and clean up."""
