/* A volume writer that swaps a real directory, working through descriptors.
 *
 *   ..tree/d/a            the payload
 *   ..swap/tree/          the next payload, exchanged with ..tree when whole
 *   ..swap/7              a link or a subtree of links, waiting to be moved in
 *   d/                    a real directory; mode 1755 marks it as the writer's
 *   d/a -> ../..tree/d/a  one link for each key
 *
 * A file is made with O_TMPFILE and gets a name only when it is complete.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MARK 01755
#define EACH(c, n) for (struct node *c = (n)->child; c; c = c->next) if (c->keys)

struct node {
    enum { FOLDER, KEY, MOUNT } kind;
    char *name, *path, *data;
    char *spare; /* Its name in ..swap, if the visible entry is wrong. */
    size_t size;
    mode_t mode;
    int keys; /* How many keys are delivered at or below it. */
    struct node *child, *next;
};

static struct node root = {.path = ""};
static int volume = -1, swap = -1, status;
static gid_t group;
static mode_t extra;

static void erase(int dir, const char *name);

static void die(const char *what)
{
    static int dying;
    fprintf(stderr, "exchange: %s: %m\n", what);
    if (volume >= 0 && !dying++)
        erase(volume, "..swap");
    exit(1);
}

#define TRY(call) ({ long result = (call); if (result < 0) die(#call); result; })
#define FORMAT(...) ({ char *text; TRY(asprintf(&text, __VA_ARGS__)); text; })

static void *need(void *p)
{
    if (!p)
        die("memory");
    return p;
}

/* The request. Strings are decoded in place. */

static char *at;

static void malformed(void)
{
    errno = EINVAL;
    die("request");
}

static int eat(char c)
{
    at += strspn(at, " \t\r\n");
    return *at == c ? (at++, 1) : 0;
}

static void expect(char c)
{
    if (!eat(c))
        malformed();
}

static int more(char end)
{
    eat(',');
    return !eat(end);
}

static int null(void)
{
    if (!eat('n'))
        return 0;
    expect('u'), expect('l'), expect('l');
    return 1;
}

static unsigned long number(void)
{
    char *start = at;
    unsigned long n = strtoul(start, &at, 10);
    if (at == start)
        malformed();
    return n;
}

static unsigned hex4(void)
{
    char digits[5] = "";
    if (strspn(strncpy(digits, at, 4), "0123456789abcdefABCDEF") != 4)
        malformed();
    at += 4;
    return strtoul(digits, NULL, 16);
}

static char *string(void)
{
    static const char escapes[] = "\"\\/bfnrt", plain[] = "\"\\/\b\f\n\r\t";
    expect('"');
    char *start = at, *out = at, *e;
    for (char c; (c = *at++) != '"';) {
        if (!c || (c == '\\' && !*at)) {
            malformed();
        } else if (c != '\\') {
            *out++ = c;
        } else if ((e = strchr(escapes, *at++))) {
            *out++ = plain[e - escapes];
        } else {
            unsigned u = hex4();
            if (u >> 10 == 0xd800 >> 10 && !strncmp(at, "\\u", 2)) {
                at += 2;
                u = 0x10000 + ((u & 0x3ff) << 10 | (hex4() & 0x3ff));
            }
            int tail = (u > 0x7f) + (u > 0x7ff) + (u > 0xffff);
            *out++ = "\0\xc0\xe0\xf0"[tail] | u >> 6 * tail;
            while (tail--)
                *out++ = 0x80 | (u >> 6 * tail & 0x3f);
        }
    }
    *out = 0;
    return start;
}

static char *member(void)
{
    char *name = string();
    expect(':');
    return name;
}

static size_t unbase64(char *text)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t size = 0;
    unsigned bits = 0, held = 0;
    for (char *p = text; *p && *p != '='; p++) {
        const char *digit = strchr(digits, *p);
        if (!digit)
            malformed();
        bits = bits << 6 | (digit - digits);
        if ((held += 6) >= 8)
            text[size++] = bits >> (held -= 8);
    }
    return size;
}

static struct node *find(struct node *n, const char *name)
{
    for (n = n ? n->child : NULL; n && strcmp(n->name, name);)
        n = n->next;
    return n;
}

static struct node *insert(char *path)
{
    struct node *n = &root;
    for (char *name = strtok(path, "/"); name; name = strtok(NULL, "/")) {
        if (!strcmp(name, "."))
            continue;
        struct node *c = find(n, name);
        if (!c) {
            c = need(calloc(1, sizeof *c));
            *c = (struct node){.name = name, .next = n->child};
            c->path = FORMAT("%s/%s", n->path, name);
            n->child = c;
        }
        n = c;
    }
    return n;
}

/* Counts the keys that no mount point hides. */
static int count(struct node *n)
{
    if (n->kind == KEY && n->child)
        n->kind = FOLDER;
    if (n->kind != FOLDER)
        return n->keys = n->kind == KEY;
    for (struct node *c = n->child; c; c = c->next)
        n->keys += count(c);
    return n->keys;
}

static void parse(void)
{
    size_t room = 0;
    TRY(getdelim(&at, &room, 0, stdin));
    if (ferror(stdin))
        die("request");
    for (expect('{'); more('}');) {
        char *field = member();
        if (null())
            continue;
        if (!strcmp(field, "fsGroup")) {
            group = number();
            extra = 0440;
        } else if (!strcmp(field, "mountPoints")) {
            for (expect('['); more(']');)
                insert(string())->kind = MOUNT;
        } else if (!strcmp(field, "files")) {
            for (expect('{'); more('}');) {
                struct node *n = insert(member());
                if (n->kind != MOUNT)
                    n->kind = KEY;
                for (expect('{'); more('}');) {
                    if (!strcmp(member(), "mode"))
                        n->mode = number() & 0777;
                    else
                        n->size = unbase64(n->data = string());
                }
            }
        } else {
            malformed();
        }
    }
    count(&root);
}

/* The disk. */

/* The mode is zero if there is no such name. */
static struct stat look(int dir, const char *name)
{
    struct stat st = {0};
    if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) && errno != ENOENT)
        die(name);
    return st;
}

static int enter(int dir, const char *name)
{
    return TRY(openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
}

static int not_dots(const struct dirent *e)
{
    return strcmp(e->d_name, ".") && strcmp(e->d_name, "..");
}

static int list(int dir, struct dirent ***entries)
{
    return TRY(scandirat(dir, ".", entries, not_dots, NULL));
}

static void erase(int dir, const char *name)
{
    mode_t mode = look(dir, name).st_mode;
    if (S_ISDIR(mode)) {
        struct dirent **entries;
        int fd = enter(dir, name);
        for (int i = list(fd, &entries); i--;)
            erase(fd, entries[i]->d_name);
        close(fd);
    }
    if (mode)
        TRY(unlinkat(dir, name, S_ISDIR(mode) ? AT_REMOVEDIR : 0));
}

static int same_bytes(int fd, struct node *n)
{
    static char chunk[65536];
    size_t done = 0, got;
    while ((got = TRY(read(fd, chunk, sizeof chunk)))) {
        if (got > n->size - done || memcmp(chunk, n->data + done, got))
            return 0;
        done += got;
    }
    return done == n->size;
}

static int same(int dir, const char *name, struct node *n)
{
    struct stat st = look(dir, name);
    int fd, ok = 1;
    if (n->kind == KEY) {
        if (st.st_mode != (S_IFREG | n->mode | extra) || st.st_uid || st.st_gid != group ||
            (size_t)st.st_size != n->size)
            return 0;
        ok = same_bytes(fd = TRY(openat(dir, name, O_RDONLY | O_NOFOLLOW)), n);
    } else {
        if (!S_ISDIR(st.st_mode) || (st.st_mode & 0777) != 0755)
            return 0;
        struct dirent **entries;
        int left = list(fd = enter(dir, name), &entries);
        EACH(c, n) {
            ok = ok && same(fd, c->name, c);
            left--;
        }
        ok = ok && !left;
    }
    close(fd);
    return ok;
}

static void build(int dir, const char *name, struct node *n)
{
    int fd;
    if (n->kind == KEY) {
        fd = TRY(openat(dir, ".", O_TMPFILE | O_WRONLY, 0));
        for (size_t done = 0; done < n->size;)
            done += TRY(write(fd, n->data + done, n->size - done));
        TRY(fchown(fd, 0, group));
        TRY(fchmod(fd, n->mode | extra));
        /* Older kernels allow AT_EMPTY_PATH only with CAP_DAC_READ_SEARCH. */
        if (linkat(fd, "", dir, name, AT_EMPTY_PATH))
            TRY(linkat(AT_FDCWD, FORMAT("/proc/self/fd/%d", fd), dir, name, AT_SYMLINK_FOLLOW));
    } else {
        TRY(mkdirat(dir, name, 0755));
        fd = enter(dir, name);
        EACH(c, n) build(fd, c->name, c);
    }
    TRY(close(fd));
}

/* The path starts with a slash. */
static char *target(const char *path)
{
    char *text = need(malloc(4 * strlen(path) + sizeof "..tree")), *end = text;
    for (const char *p = path + 1; *p; p++)
        if (*p == '/')
            end = stpcpy(end, "../");
    stpcpy(stpcpy(end, "..tree"), path);
    return text;
}

static int our_link(int dir, const char *name, const char *path)
{
    static char text[PATH_MAX + 1];
    if (!S_ISLNK(look(dir, name).st_mode))
        return 0;
    text[TRY(readlinkat(dir, name, text, PATH_MAX))] = 0;
    return !strcmp(text, target(path));
}

static void make_links(int dir, const char *name, struct node *n)
{
    if (n->kind == KEY) {
        TRY(symlinkat(target(n->path), dir, name));
        return;
    }
    TRY(mkdirat(dir, name, MARK));
    int fd = enter(dir, name);
    EACH(c, n) make_links(fd, c->name, c);
    close(fd);
}

static int swap_dir(void)
{
    if (swap < 0) {
        TRY(mkdirat(volume, "..swap", 0700));
        swap = enter(volume, "..swap");
    }
    return swap;
}

/* Makes a spare for each visible entry that is missing or wrong. */
static void prepare(int dir, struct node *n)
{
    static int spares;
    EACH(c, n) {
        mode_t mode = look(dir, c->name).st_mode;
        if (c->kind == FOLDER && S_ISDIR(mode)) {
            int fd = enter(dir, c->name);
            if ((mode & 0555) != 0555)
                TRY(fchmod(fd, MARK));
            prepare(fd, c);
            close(fd);
        } else if (c->kind == FOLDER || !our_link(dir, c->name, c->path)) {
            c->spare = FORMAT("%d", spares++);
            make_links(swap_dir(), c->spare, c);
        }
    }
}

static void move_in(const char *spare, int dir, const char *name)
{
    TRY(renameat2(swap, spare, dir, name, look(dir, name).st_mode ? RENAME_EXCHANGE : RENAME_NOREPLACE));
}

/* Removes the writer's links and directories that the payload no longer has. */
static void prune(int dir, const char *path, struct node *n)
{
    struct dirent **entries;
    for (int i = list(dir, &entries); i--;) {
        char *name = entries[i]->d_name, *below = FORMAT("%s/%s", path, name);
        struct node *c = find(n, name);
        if ((c && c->kind == MOUNT) || !strncmp(below, "/..", 3))
            continue;
        mode_t mode = look(dir, name).st_mode;
        if (S_ISDIR(mode)) {
            int fd = enter(dir, name);
            prune(fd, below, c);
            close(fd);
            if ((c ? c->kind == KEY : (mode & 01777) == MARK) && unlinkat(dir, name, AT_REMOVEDIR) &&
                errno != ENOTEMPTY)
                die(below);
        } else if (!c && our_link(dir, name, below)) {
            TRY(unlinkat(dir, name, 0));
        }
    }
}

static void show(int dir, struct node *n)
{
    EACH(c, n) {
        if (c->spare && S_ISDIR(look(dir, c->name).st_mode)) {
            fprintf(stderr, "exchange: %s: a directory with foreign files\n", c->path + 1);
            status = 1;
        } else if (c->spare) {
            move_in(c->spare, dir, c->name);
        } else if (c->kind == FOLDER) {
            int fd = enter(dir, c->name);
            show(fd, c);
            close(fd);
        }
    }
}

int main(void)
{
    const char *dir = getenv("VOLUME_DIR");
    umask(0);
    parse();
    volume = TRY(open(dir ? dir : "", O_RDONLY | O_DIRECTORY));
    erase(volume, "..swap");
    prepare(volume, &root);
    if (!same(volume, "..tree", &root)) {
        build(swap_dir(), "tree", &root);
        move_in("tree", volume, "..tree");
    }
    prune(volume, "", &root);
    show(volume, &root);
    erase(volume, "..swap");
    return status;
}
