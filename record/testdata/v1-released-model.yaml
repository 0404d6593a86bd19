version: 1
name: released
workspace: /opt/project
accept:
  - {check: privileges.user, why: the host is thrown away}
  - {check: egress.metadata, why: there is no metadata service}
  - {check: privileges.kernel-interfaces, why: the host is thrown away}
