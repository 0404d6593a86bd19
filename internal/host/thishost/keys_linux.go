package thishost

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/check/survey"
)

// Keyrings lists the user's keys. No payload is read, and no keyring changed.
func Keyrings() survey.Keyrings {
	found := make(chan survey.Keyrings)
	go func() {
		// Asking for a session keyring gives one to a thread that has none. This thread ends here.
		runtime.LockOSThread()
		found <- readKeyrings()
	}()
	return <-found
}

// kernelKey is what the kernel says of a key or a keyring.
type kernelKey struct {
	kind, description string
	permissions       uint32
}

// parseKey reads the answer to KEYCTL_DESCRIBE: "type;uid;gid;permissions;description".
func parseKey(text string) (kernelKey, bool) {
	fields := strings.SplitN(text, ";", 5)
	if len(fields) < 5 {
		return kernelKey{}, false
	}
	permissions, err := strconv.ParseUint(fields[3], 16, 32)
	return kernelKey{kind: fields[0], description: fields[4], permissions: uint32(permissions)}, err == nil
}

func (k kernelKey) isKeyring() bool { return k.kind == "keyring" }

// isNoSecret knows the kernel's certificates and caches, and the id that systemd gives to each service.
func (k kernelKey) isNoSecret() bool {
	isKernels := strings.HasPrefix(k.kind, ".") || k.isKeyring() && strings.HasPrefix(k.description, ".")
	isCache := slices.Contains([]string{"dns_resolver", "id_resolver", "id_legacy", "blacklist"}, k.kind)
	return isKernels || isCache || k.kind == "user" && k.description == "invocation_id"
}

// openTo returns those who need not possess the key. Whoever may link it, or join it, comes to possess it.
func (k kernelKey) openTo() (classes survey.KeyClasses) {
	const read, search, link, setAttributes = 0x02, 0x08, 0x10, 0x20
	taking := uint32(link | setAttributes | read)
	if k.isKeyring() {
		taking = link | setAttributes | search
	}
	for class := range 3 {
		if k.permissions>>(8*class)&taking != 0 {
			classes |= 0o4 << (3 * class)
		}
	}
	return classes
}

// listedKeys reads /proc/keys. It maps each serial number to whether that is a keyring with nothing in it.
func listedKeys(table string) map[int]bool {
	listed := map[int]bool{}
	for line := range strings.Lines(table) {
		number, _, _ := strings.Cut(line, " ")
		if serial, err := strconv.ParseInt(number, 16, 32); err == nil {
			listed[int(serial)] = strings.HasSuffix(line, ": empty\n")
		}
	}
	return listed
}

// keyWalk follows the links of keyrings.
type keyWalk struct {
	isEmpty map[int]bool
	// ways has how each key or keyring was reached so far, and found those that are worth a name.
	ways, found map[int]survey.Key
	unread      map[string]string
}

func readKeyrings() survey.Keyrings {
	table := read("/proc/keys")
	info, err := os.Stat("/proc/keys")
	isListed := err == nil && info.Mode().IsRegular()
	// Without a session keyring the kernel falls back on the user's, which it would first have to make.
	lacksDefault := isListed && !strings.Contains(table, fmt.Sprintf(" _uid_ses.%d: ", os.Getuid()))
	session, err := unix.KeyctlGetKeyringID(unix.KEY_SPEC_SESSION_KEYRING, lacksDefault)
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		// The kernel has no keyrings, or a filter keeps them from all that this process starts.
		return survey.Keyrings{}
	}
	w := keyWalk{isEmpty: listedKeys(table), ways: map[int]survey.Key{}, found: map[int]survey.Key{}, unread: map[string]string{}}
	if err != nil {
		w.unread["the session keyring"] = err.Error()
	} else {
		w.visit(session, survey.Key{Inherited: true}, "the session keyring")
	}
	roots := slices.Collect(maps.Keys(w.isEmpty))
	if !isListed {
		roots = append(roots, unix.KEY_SPEC_USER_KEYRING)
	}
	for _, serial := range roots {
		w.visit(serial, survey.Key{}, "")
	}
	keys := slices.SortedFunc(maps.Values(w.found), func(a, b survey.Key) int { return strings.Compare(a.Name, b.Name) })
	return survey.Keyrings{Keys: keys, Session: session, Unread: w.unread}
}

// visit notes a key, or all below a keyring, as reached in some ways from a parent.
func (w keyWalk) visit(serial int, ways survey.Key, parent string) {
	text, err := unix.KeyctlString(unix.KEYCTL_DESCRIBE, serial)
	key, described := parseKey(text)
	if errors.Is(err, unix.EACCES) && parent != "" {
		key = kernelKey{kind: "unknown", description: "a key in " + parent}
	} else if !described || key.isNoSecret() {
		// One that has expired, or was revoked, has no description.
		return
	}
	before := w.ways[serial]
	ways = survey.Key{
		Name:       key.kind + ":" + key.description,
		Inherited:  before.Inherited || ways.Inherited,
		Persistent: before.Persistent || ways.Persistent || key.isKeyring() && strings.HasPrefix(key.description, "_persistent."),
		OpenTo:     before.OpenTo | ways.OpenTo | key.openTo(),
	}
	if ways == before || ways == (survey.Key{Name: ways.Name}) {
		return
	}
	w.ways[serial] = ways
	if !key.isKeyring() {
		w.found[serial] = ways
		return
	}
	links, err := linksOf(serial)
	if err != nil && !w.isEmpty[serial] {
		// Only its possessor may list it, so it stands for what it holds.
		w.found[serial] = ways
	}
	for _, link := range links {
		w.visit(link, ways, key.description)
	}
}

// linksOf returns the serial numbers in a keyring.
func linksOf(keyring int) ([]int, error) {
	var list []byte
	for {
		size, err := unix.KeyctlBuffer(unix.KEYCTL_READ, keyring, list, 0)
		if err != nil {
			return nil, err
		}
		if size <= len(list) {
			list = list[:size]
			break
		}
		list = make([]byte, size)
	}
	var links []int
	for serial := range slices.Chunk(list, 4) {
		links = append(links, int(binary.NativeEndian.Uint32(serial)))
	}
	return links, nil
}
