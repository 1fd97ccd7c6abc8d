"""Errors, threads, progress bars, jobs and the kernel decorator."""
