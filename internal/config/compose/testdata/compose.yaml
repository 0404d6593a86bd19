version: "3.9"
x-locked: &locked
  read_only: true
  cap_drop: [ALL]
  security_opt:
    - no-new-privileges:true
services:
  agent:
    <<: *locked
    x-default: true
    image: example.test/agent:${TAG:-1.4}
    command: tail -f /dev/null
    init: true
    user: "1000:1000"
    environment:
      HTTPS_PROXY: http://proxy:3128
      MODE: evaluation
    volumes:
      - ./work:/work
      - cache:/cache:ro
    tmpfs: /tmp:size=64m
    networks: [inside]
    depends_on: [proxy]
    deploy:
      resources:
        limits: {cpus: "1.5", memory: 512m, pids: 200}
  proxy:
    image: example.test/proxy:2
    ports:
      - "127.0.0.1:3128:3128"
    networks: [inside, default]
networks:
  inside:
    internal: true
volumes:
  cache:
