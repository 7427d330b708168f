"""Hold an unmodified program before each system call that changes a file or a mount.

    calls     the table of those calls, and what one of them is about to change
    seccomp   the kernel's side: a filter that holds calls until a listener answers
    stepper   the process in a node that listens, and looks, kills or fails a call at a step
    hold      a step that waits while another call overtakes it
    witness   a record of each call and its `lineage`, in which `blame` finds what did some harm

Nothing here knows about volumes: a plan names directories, and brings its own way to look.
"""
