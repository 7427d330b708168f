// Detaches the shortest mount path with raw system calls until none is left, then empties the root.
package main

import (
	"log"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const umountNoFollow = 8

var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func outermost(root string) (best string) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	must(err)
	for _, line := range strings.Split(strings.TrimSuffix(string(table), "\n"), "\n") {
		fields := strings.Split(line, " ")
		path := unescape.Replace(fields[4])
		if strings.HasPrefix(path, root+"/") && (best == "" || len(path) < len(best)) {
			best = path
		}
	}
	return best
}

func main() {
	given := os.Getenv("KUBELET_ROOT")
	if given == "" {
		log.Fatal("KUBELET_ROOT is not set")
	}
	if _, err := os.Stat(given); os.IsNotExist(err) {
		return
	}
	must(os.Chdir(given))
	root, err := syscall.Getwd()
	must(err)
	if root == "/" {
		log.Fatal("refusing to empty /")
	}
	for path := outermost(root); path != ""; path = outermost(root) {
		must(syscall.Mount("", path, "", syscall.MS_REC|syscall.MS_PRIVATE, ""))
		must(syscall.Unmount(path, syscall.MNT_DETACH|umountNoFollow))
	}
	entries, err := os.ReadDir(root)
	must(err)
	for _, entry := range entries {
		must(os.RemoveAll(filepath.Join(root, entry.Name())))
	}
}
