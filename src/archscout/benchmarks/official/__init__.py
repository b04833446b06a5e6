"""The files that the authors of NAS-Bench-101 and NAS-Bench-201 publish, read without their packages."""
