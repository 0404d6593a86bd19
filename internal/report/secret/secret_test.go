package secret

import (
	"strings"
	"testing"
)

func TestHolds(t *testing.T) {
	// Made-up keys are put together here, so that no scanner takes the source for a leak.
	random, hex := strings.Repeat("q7Zk2Xw9", 4), strings.Repeat("3fa91c0e", 5)
	for want, entries := range map[bool][]string{
		true: {
			"API_KEY=hunter2", "DB_PASS=your", "DATABASE_URL=postgres://app:hunter2@db.test/app", "CACHE=redis://:hunter2@cache.test",
			"=https://" + random + "@git.test/r.git", "=https://oauth2:hunter2@git.test/r.git", "=https://ghp_" + random + ":@git.test/r",
			"DB=host=db.test user=app password=hunter2", "DB=Server=db.test;Uid=app;Pwd=hunter2;", "DB=app:hunter2@tcp(db.test)/app",
			"DB=jdbc:oracle:thin:app/hunter2@db.test", "DB=jdbc:mysql://db.test/app?password=hunter2", "JAVA_OPTS=-Xmx1g -Ddb.password=hunter2",
			`CONFIG={"user": "app", "apiKey": "hunter2"}`, "X=" + random, "X=" + hex, "X=/" + random, "X=a-long-prefix-of-plain-words-and-yet-more-words-" + random,
			"BUILD_ID=ghp_" + random, "NOTIFY=https://hooks.chat.test/services/T1/B2/" + random, "https_proxy=dev:hunter2@proxy.test:3128",
		},
		false: {
			"API_KEY=", "API_KEY=changeme", "API_KEY=<your key>", "API_KEY=your-api-key-here", "API_KEY=sk-xxxxxxxx", "API_KEY=${OTHER}",
			"API_KEY=$OTHER", "API_KEY=$(cat key)", "API_KEY=op://vault/item/key", "API_KEY=/run/secrets/key", "API_KEY=~/.key", "USE_AUTH=true",
			"DATABASE_URL=postgres://app:${PASSWORD}@db.test/app", "DATABASE_URL=postgres://app@db.test/app", "=https://dev@git.test/r.git",
			"=git@git.test:team/r.git", "=ssh://git@git.test:22/r", "=https://git.test/team/webhooks.git", "GITHUB_SHA=" + hex, "GPG_KEY=" + hex,
			"INVOCATION_ID=" + hex, "HOSTNAME=web-7d9f8b6c5-x2k4p-a1b2", "SHELL=/nix/store/" + random + "-bash/bin/bash", "LANG=en_US.UTF-8",
			"PATH=/usr/bin:/opt/node@20/bin", "LS_COLORS=rs=0:di=01;34:*.key=00;90", "TARGET=x86_64-unknown-linux-gnu", "EMAIL=dev@mail.test",
			"IMAGE=app:v1@sha256:" + hex, "CLASS=AbstractSingletonProxyFactoryBean", "DBUS_SESSION_BUS_ADDRESS=unix:path=/run/bus,guid=" + hex,
		},
	} {
		for _, entry := range entries {
			if name, value, _ := strings.Cut(entry, "="); Holds(name, value) != want {
				t.Errorf("Holds(%q, %q) = %t", name, value, !want)
			}
		}
	}
}

func FuzzFindStaysInsideTheText(f *testing.F) {
	f.Add("DB", `a://u:p@h/hook/x?token=1 Authorization: Bearer x {"key":"v"}`)
	f.Fuzz(func(t *testing.T, name, value string) {
		for _, s := range Find(value) {
			if s.Start < 0 || s.Start >= s.End || s.End > len(value) {
				t.Errorf("found %+v in %q", s, value)
			}
		}
		if Holds(name, value) && strings.TrimSpace(value) == "" {
			t.Errorf("%q holds a secret", value)
		}
	})
}
