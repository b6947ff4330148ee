"""The web server: access control, jobs, uploads, the disk quota and ZeroGPU."""
