# shellcheck shell=bash
# What both packages do to the libraries that they take from a conda environment.

# Only the worker's library keeps the names of its private functions, for stack traces and profiles.
#   strip_libraries STRIP_PROGRAM FOLDER
strip_libraries() {
  find "$2" -type f -name 'liboncesink.so*' -exec "$1" --strip-debug {} +
  find "$2" -type f ! -name 'liboncesink.so*' -exec "$1" --strip-unneeded {} +
}

# The libraries would look for settings and plugins in the builder's environment, and on another
# machine anyone might own that path. Only root owns the one that replaces it, which is shorter.
#   forget_environment ENVIRONMENT PATH...
# shellcheck disable=SC2016  # The variables are Perl's.
forget_environment() {
  find "${@:2}" -type f -print0 |
    FROM=$1 xargs -0 perl -0777 -pi -e '
      my $to = "/usr/lib/oncesink";
      length($ENV{FROM}) >= length($to) or die "the path of the environment is too short\n";
      s{\Q$ENV{FROM}\E[^\0]*}{
        my $old = $&;
        (my $new = $old) =~ s/\Q$ENV{FROM}\E/$to/g;
        $new . "\0" x (length($old) - length($new))
      }ge'
}

# Each library's licence goes with it. conda's records tell which package a file is from.
# It reads the files' paths within the environment, one a line.
#   gather_licences ENVIRONMENT OUTPUT_FOLDER
gather_licences() {
  local records=("$1"/conda-meta/*.json) folder=$2 library record package
  mkdir -p "$folder"
  while read -r record; do
    package=$(basename "$record" .json)
    library=$(sed -nE 's/^ *"extracted_package_dir": "(.*)",?$/\1/p' "$record")
    [[ ! -d "$library/info/licenses" ]] || cp -rT "$library/info/licenses" "$folder/$package"
    echo "$package: $(sed -nE 's/^ *"license": "(.*)",?$/\1/p' "$record")"
  done < <(sed 's/.*/"&"/' | grep -lF -f - "${records[@]}") >"$folder/INDEX"
}
