#!/bin/sh
# install.sh SOURCE clone|archive DATA: installs the last commit below the current folder, deletes its source, and trains
# on Fashion-MNIST without a home.
set -eux
unset MAKEFLAGS MAKELEVEL SANITIZE BUILD
if [ "$2" = clone ]; then
    git clone -q "$1" source
else
    git -C "$1" archive --prefix=source/ -o "$PWD/source.tar.gz" HEAD
    tar xf source.tar.gz
fi
make -s -C source install PREFIX="$PWD/my prefix" > build.log

make -s -C source install DESTDIR="$PWD/stage" PREFIX=/usr
test -x stage/usr/bin/ringtrain
make -s -C source uninstall DESTDIR="$PWD/stage" PREFIX=/usr
test -z "$(find stage -type f)"

rm -rf source
grep -q 'batch\\*-size' "my prefix/share/man/man1/ringtrain.1"
unset XDG_CACHE_HOME
export HOME=/nonexistent
"my prefix/bin/ringtrain" train --data "$3" --epochs 1 --save fashion.safetensors
"my prefix/bin/ringtrain" eval --data "$3" --weights fashion.safetensors | grep '^test accuracy: [89][0-9]\.'
