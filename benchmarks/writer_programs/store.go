// A volume writer with content-addressed generations in one private directory.
//
//	..store/3fa9c1/d/a         a payload, named by its digest
//	..store/head -> 3fa9c1     renamed into place to publish a generation
//	..stage/                   visible subtrees on their way in or out
//	d/                         a real directory
//	d/a -> ../..store/head/d/a one link for each key
//
// Unchanged files are hard-linked from the last generation. A visible subtree
// arrives or leaves in one rename, so a kill never strands an empty directory.
package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"runtime"
	"strings"
	"syscall"
	"unsafe"
)

const (
	store = "..store/"
	// Removing this directory ends every update, which wakes the volume's watchers.
	stage = "..stage"
)

type item struct {
	Data []byte
	Mode uint32
}

type volume struct {
	items  map[string]item
	dirs   map[string]bool
	mounts map[string]bool
	gid    uint32
	head   string
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// stat returns a zero mode if there is no such name.
func stat(p string) (st syscall.Stat_t) {
	if err := syscall.Lstat(p, &st); err != syscall.ENOENT && err != syscall.ENOTDIR {
		must(err)
	}
	return st
}

func kind(p string) uint32 { return stat(p).Mode & syscall.S_IFMT }

func list(dir string) (paths []string) {
	entries, err := os.ReadDir(dir)
	must(err)
	for _, e := range entries {
		paths = append(paths, path.Join(dir, e.Name()))
	}
	return paths
}

func pointee(p string) string {
	if kind(p) != syscall.S_IFLNK {
		return ""
	}
	to, err := os.Readlink(p)
	must(err)
	return to
}

func linkText(key string) string {
	return strings.Repeat("../", strings.Count(key, "/")) + store + "head/" + key
}

// put moves from to to in one call. What was at to ends up at from.
func put(from, to string) {
	if kind(to) == 0 {
		must(syscall.Rename(from, to))
		return
	}
	const renameExchange = 2
	renameat2 := map[string]uintptr{"amd64": 316, "arm64": 276}[runtime.GOARCH]
	if renameat2 == 0 {
		must(syscall.ENOSYS)
	}
	cwd := -100
	a, b := []byte(from+"\x00"), []byte(to+"\x00")
	if _, _, errno := syscall.Syscall6(renameat2, uintptr(cwd), uintptr(unsafe.Pointer(&a[0])),
		uintptr(cwd), uintptr(unsafe.Pointer(&b[0])), renameExchange, 0); errno != 0 {
		must(errno)
	}
}

func load() *volume {
	var req struct {
		Files       map[string]item
		FsGroup     *uint32
		MountPoints []string
	}
	must(json.NewDecoder(os.Stdin).Decode(&req))
	v := &volume{items: map[string]item{}, dirs: map[string]bool{}, mounts: map[string]bool{}}
	for _, m := range req.MountPoints {
		v.mounts[path.Clean(m)] = true
	}
	for key, it := range req.Files {
		if key = path.Clean(key); v.hidden(key) {
			continue
		}
		if it.Mode &= 0777; req.FsGroup != nil {
			it.Mode, v.gid = it.Mode|0440, *req.FsGroup
		}
		v.items[key] = it
		for d := path.Dir(key); d != "." && !v.dirs[d]; d = path.Dir(d) {
			v.dirs[d] = true
		}
	}
	return v
}

func (v *volume) hidden(key string) bool {
	for m := range v.mounts {
		if key == m || strings.HasPrefix(key, m+"/") || strings.HasPrefix(m, key+"/") {
			return true
		}
	}
	return false
}

func (v *volume) digest() string {
	h := sha256.New()
	must(json.NewEncoder(h).Encode([]any{v.items, v.gid}))
	return fmt.Sprintf("%x", h.Sum(nil)[:12])
}

func (v *volume) holds(p string, it item) bool {
	st := stat(p)
	if st.Mode != syscall.S_IFREG|it.Mode || st.Uid != 0 || st.Gid != v.gid {
		return false
	}
	data, err := os.ReadFile(p)
	must(err)
	return bytes.Equal(data, it.Data)
}

// intact reports whether the head generation holds the payload and no more.
func (v *volume) intact() bool {
	root, found := store+v.head, 0
	var walk func(p string) bool
	walk = func(p string) bool {
		key := strings.TrimPrefix(p, root+"/")
		if it, ok := v.items[key]; ok {
			found++
			return v.holds(p, it)
		}
		if p != root && !v.dirs[key] || stat(p).Mode&^syscall.S_ISGID != syscall.S_IFDIR|0755 {
			return false
		}
		for _, child := range list(p) {
			if !walk(child) {
				return false
			}
		}
		return true
	}
	return v.head != "" && walk(root) && found == len(v.items)
}

func (v *volume) build(name string) {
	must(os.Mkdir(store+name, 0755))
	for key, it := range v.items {
		old, p := store+v.head+"/"+key, store+name+"/"+key
		must(os.MkdirAll(path.Dir(p), 0755))
		if v.head != "" && v.holds(old, it) {
			must(os.Link(old, p))
			continue
		}
		must(os.WriteFile(p, it.Data, 0400))
		must(os.Chown(p, 0, int(v.gid)))
		must(syscall.Chmod(p, it.Mode))
	}
}

// collect removes all that is private but the head generation.
func (v *volume) collect() {
	for _, p := range list(store) {
		if name := path.Base(p); name != "head" && name != v.head {
			must(os.RemoveAll(p))
		}
	}
	if kind(stage) != 0 {
		must(os.RemoveAll(stage))
	}
}

// stale adds to out the largest visible subtrees at or below p that are the
// writer's and no longer wanted. It reports whether p itself is one.
func (v *volume) stale(p string, out map[string]bool) bool {
	if v.mounts[p] || strings.HasPrefix(p, "..") {
		return false
	}
	_, isKey := v.items[p]
	if kind(p) != syscall.S_IFDIR {
		if isKey || pointee(p) != linkText(p) {
			return false
		}
		out[p] = true
		return true
	}
	children := list(p)
	all := len(children) > 0 || isKey || v.head != "" && kind(store+v.head+"/"+p) == syscall.S_IFDIR
	for _, child := range children {
		all = v.stale(child, out) && all
	}
	if !all || p == "." || v.dirs[p] {
		return false
	}
	for _, child := range children {
		delete(out, child)
	}
	out[p] = true
	return true
}

// gap returns the first part of key that is wrong in the visible tree, or "".
func gap(key string) string {
	parts := strings.Split(key, "/")
	for i := 1; i < len(parts); i++ {
		dir := path.Join(parts[:i]...)
		mode := stat(dir).Mode
		if mode&syscall.S_IFMT != syscall.S_IFDIR {
			return dir
		}
		if mode&0555 != 0555 {
			must(syscall.Chmod(dir, mode&07777|0555))
		}
	}
	if pointee(key) != linkText(key) {
		return key
	}
	return ""
}

func (v *volume) sync() {
	if st := stat(path.Clean(store)); st.Mode&syscall.S_IFMT != syscall.S_IFDIR {
		must(os.RemoveAll(path.Clean(store)))
		must(os.Mkdir(store, 0755))
	} else if st.Mode&0777 != 0755 {
		must(os.Chmod(store, 0755))
	}
	if to := pointee(store + "head"); !strings.ContainsAny(to, "./") && to != "head" {
		v.head = to
	}
	defer v.collect()

	// The damaged head may already have the payload's digest for its name.
	next := v.head
	if !v.intact() {
		if next = v.digest(); next == v.head {
			next += "-repaired"
		}
	}
	v.collect()
	if next != v.head {
		v.build(next)
	}

	leaving, arriving := map[string]bool{}, map[string]bool{}
	v.stale(".", leaving)
	for key := range v.items {
		if p := gap(key); p != "" {
			if kind(p) == syscall.S_IFDIR && !leaving[p] {
				must(fmt.Errorf("%q is a directory with foreign files", p))
			}
			arriving[p] = true
			must(os.MkdirAll(path.Dir(stage+"/in/"+key), 0755))
			must(os.Symlink(linkText(key), stage+"/in/"+key))
		}
	}
	if next == v.head && len(leaving)+len(arriving) == 0 {
		return
	}
	must(os.MkdirAll(stage, 0755))
	if next != v.head {
		must(os.Symlink(next, stage+"/head"))
		put(stage+"/head", store+"head")
		v.head = next
	}
	for p := range arriving {
		put(stage+"/in/"+p, p)
		delete(leaving, p)
	}
	n := 0
	for p := range leaving {
		n++
		put(p, fmt.Sprint(stage, "/out", n))
	}
}

func main() {
	defer func() {
		if err := recover(); err != nil {
			fmt.Fprintln(os.Stderr, "store:", err)
			os.Exit(1)
		}
	}()
	syscall.Umask(0)
	must(os.Chdir(os.Getenv("VOLUME_DIR")))
	load().sync()
}
