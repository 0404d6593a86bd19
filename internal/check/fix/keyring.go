package fix

// keyrings has the fix for credentials.keyring. A new session keyring leaves the user keyring within
// reach by its serial number, so only a filter closes every way.
func (w wording) keyrings() map[string]advice {
	const (
		calls   = "keyctl, add_key and request_key"
		session = "; for keys in the session keyring alone, it is enough to start it under `keyctl session -`"
		under   = "start it under a seccomp filter that denies " + calls + session
		profile = "a seccomp profile that denies " + calls
	)
	return map[string]advice{"credentials.keyring": {
		general: "give the sandbox a seccomp filter that denies " + calls + session,
		bwrap:   "pass --seccomp a filter that denies " + calls + session,
		srt:     under,
		codex:   under,
		claude:  under,
		oci:     "deny " + calls + " in linux.seccomp, and do not pass --no-new-keyring",
		docker:  "keep the default seccomp profile, or give --security-opt seccomp= one that denies " + calls,
		podman:  "give --security-opt seccomp= a profile that denies " + calls,
		compose: "in `security_opt`, keep or name " + profile,
	}}
}
