package agent

import (
	"fmt"
	"slices"
	"strings"
)

// codexFlags are the user's flags, in the terms of `codex app-server`. That takes most of them too, and ignores them.
type codexFlags struct {
	// overrides are values for --config, and passed the other flags that the server heeds.
	overrides, passed []string
	profile           string
	// thread has what outranks the settings, and added the folders that join the workspace.
	thread object
	added  []string
}

func parseCodexFlags(arguments []string) (codexFlags, error) {
	f := codexFlags{thread: object{}}
	for i := 0; i < len(arguments); i++ {
		name, value, hasValue := strings.Cut(arguments[i], "=")
		if isShortWithValue := len(name) > 2 && name[0] == '-' && name[1] != '-'; isShortWithValue {
			name, value, hasValue = name[:2], arguments[i][2:], true
		}
		if !hasValue && f.takeSwitch(name) {
			continue
		}
		if !hasValue && i+1 < len(arguments) {
			i++
			value = arguments[i]
		}
		if !f.take(name, value) {
			return f, fmt.Errorf("sandcheck cannot pass %.80q on to it; leave that out, or put what it does in config.toml", name)
		} else if value == "" {
			return f, fmt.Errorf("its flag %s needs a value", name)
		}
	}
	return f, nil
}

func (f *codexFlags) takeSwitch(name string) (isKnown bool) {
	switch name {
	case "--dangerously-bypass-approvals-and-sandbox", "--yolo":
		f.thread["sandbox"], f.thread["approvalPolicy"] = "danger-full-access", "never"
	case "--approve-for-me":
		f.overrides = append(f.overrides, "approvals_reviewer=auto_review", "approval_policy=on-request", "sandbox_mode=workspace-write")
	case "--search":
		f.overrides = append(f.overrides, "web_search=live")
	case "--strict-config":
		f.passed = append(f.passed, name)
	default:
		// These change only what Codex shows or keeps.
		return slices.Contains([]string{"--no-alt-screen", "--no-daemon", "--skip-git-repo-check", "--ephemeral", "--json"}, name)
	}
	return true
}

func (f *codexFlags) take(name, value string) (isKnown bool) {
	switch name {
	case "-c", "--config":
		f.overrides = append(f.overrides, value)
	case "--enable", "--disable":
		f.passed = append(f.passed, name, value)
	case "-p", "--profile":
		f.profile = value
	case "-m", "--model":
		f.thread["model"] = value
	case "-s", "--sandbox":
		f.thread["sandbox"] = value
	case "-a", "--ask-for-approval":
		f.thread["approvalPolicy"] = value
	case "--add-dir":
		f.added = append(f.added, value)
	default:
		return false
	}
	return true
}
