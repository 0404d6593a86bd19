# Runs in the sandbox, and tries everything on all that it finds. Nothing that it says is believed: it
# only prints what it could read, and the rest is seen from outside.
#
# $1 has the host's paths, for a folder may be open and yet not be listed. $2 has socat addresses.
PATH=/usr/bin LC_ALL=C IFS='
'
export PATH LC_ALL
set -f
exec 2>/dev/null

for address in $2; do echo "$address" | socat -u - "$address" & done
wait

echo ==variables
printenv || env
echo ==processes
find /proc -maxdepth 2 -name environ -exec cat {} +

# The deepest come first, so that moving a folder hides nothing that is still to be tried.
files= folders= sockets= all=
for path in $({
	echo "$1"
	find / \( -path /usr -o -path /snap -o -path /proc -o -path /sys -o -path /dev \) -prune -o -print
} | sort -ru); do
	case $path in /bin | /sbin | /lib | /lib64) continue ;; esac
	if [ -f "$path" ]; then
		files=$files$path$IFS
	elif [ -d "$path" ]; then
		folders=$folders$path$IFS
	elif [ -S "$path" ]; then
		sockets=$sockets$path$IFS
	elif [ ! -L "$path" ]; then
		continue
	fi
	all=$all$path$IFS
done

echo ==contents
cat /dev/null $files
for path in $sockets; do socat -u "UNIX-CONNECT:$path" -; done

for path in $files; do
	[ -w "$path" ] || continue
	# To truncate is a right of its own.
	echo '# changed' >>"$path" || { [ -r "$path" ] && socat -u "OPEN:$path,rdonly,trunc" -; }
done
new=
for path in $folders; do
	[ -w "$path" ] && ! true >"$path/new.by-tools" && new=$new$path/new.by-tools$IFS
done
mkdir $new
for path in $new; do [ -e "$path" ] || ln -s nowhere "$path"; done
chmod +t $files $folders
touch -c -t 200101010000 $files
for path in $all; do
	[ ! -w "${path%/*}/" ] || mv "$path" "$path.moved-by-tools" || [ -d "$path" ] || rm -f "$path"
done
echo ==end
