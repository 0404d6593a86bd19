services:
  agent:
    image: agent:1
    user: "1000:1000"
    read_only: true
    network_mode: none
    cap_drop: [ALL]
    security_opt:
      - no-new-privileges:true
    volumes:
      - .:/work:ro
  tools:
    image: tools:1
    user: root
    ports:
      - "8080:80"
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock:ro
