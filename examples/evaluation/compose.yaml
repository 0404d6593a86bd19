services:
  default:
    image: ${EVAL_IMAGE:?name an image with sh and awk, by its digest}
    command: tail -f /dev/null
    working_dir: /work
    volumes: ["./workspace:/work:ro"]
    network_mode: none
    read_only: true
    user: "65534"
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    cpus: 1
    mem_limit: 512m
    pids_limit: 128
