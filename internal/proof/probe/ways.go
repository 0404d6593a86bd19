package probe

// Ring is the Way of a socket that io_uring made or connected.
const Ring Way = "io_uring"
