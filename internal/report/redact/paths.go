package redact

import (
	"os"
	"strings"

	"github.com/sandcheck/sandcheck/internal/report/secret"
	"github.com/sandcheck/sandcheck/internal/report/secret/scan"
)

// pathEnds are the bytes at which a path in a text ends.
const pathEnds = scan.Spaces + "\"'`=,:;()[]<>"

// noteFolders keeps the names in the paths of a word of the user's own set-up, as far as each path counts.
func (v *values) noteFolders(text string, counts func(path string) bool) {
	for path := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(pathEnds, r) }) {
		if !secret.IsPlainPath(path) || strings.HasPrefix(path, "//") {
			continue
		}
		for end := range scan.Occurrences(path+"/", "/") {
			if name := path[strings.LastIndexByte(path[:end], '/')+1 : end]; name != "" && counts(path[:end]) {
				v.folders[name] = !secret.Holds("", name)
			}
		}
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// isFolderName reports whether a value is in a path only because a folder has the same name. Taking it out
// would spoil the path, and tell the reader the password. A workload can put a secret into a file's name,
// so the name must be a mere word, or one that the set-up has.
func (v *values) isFolderName(text string, start, end int) bool {
	from, to := scan.SkipBack(text, start, scan.NoneOf(pathEnds)), scan.Skip(text, end, scan.NoneOf(pathEnds))
	path := text[from:to]
	isPath := secret.IsPath(path) && !strings.HasPrefix(path, "//") || strings.Contains(path, "/") && path[0] != '/' && !strings.Contains(path, "@")
	if !isPath || strings.Contains(text[start:end], "/") {
		return false
	}
	name := text[max(from, scan.SkipBack(text, start, scan.NoneOf("/"))):min(to, scan.Skip(text, end, scan.NoneOf("/")))]
	return v.folders[name] || secret.IsOrdinary("", text[start:end])
}
