LIMITS=@LIMITS@

operators() {
  setting SlurmUser | sed 's/.*(\([0-9]*\))$/\1/'
  case "$(setting AccountingStorageType)" in *slurmdbd) ;; *) return 0 ;; esac
  users=$(sacctmgr -nP show user format=User,AdminLevel) || return
  printf '%s\n' "$users" | awk -F'|' '$2 ~ /^(Operator|Admin)/ { print $1 }' |
    while read -r user; do id -u -- "$user" 2> /dev/null || true; done
}

# What the Lua script cannot ask slurmctld for. A site file may lack it, and a fit always does.
read_limits() {
  case "$(setting AccountingStorageEnforce)" in "" | *limits* | *safe* | *all*) enforced=1 ;; *) enforced=0 ;; esac
  rows=$(
    tagged operator operators && tagged gres sinfo -a -h -o '%R|%G|%D' && tagged partition scontrol -a -o show partition || exit
    [ $enforced = 1 ] || exit 0
    tagged qos sacctmgr -P show qos format=Name,Flags,MaxWall,MaxTRESMins,MinPrioThreshold &&
      tagged assoc sacctmgr -P show assoc cluster="$cluster" format=Account,User,Partition,QOS,DefaultQOS,MaxWall,MaxTRESMins,MinPrioThreshold
  ) || return
  printf '%s\n' "$rows" | awk -v gpus=gres/@GRES@ -v scope=@SCOPE@ -v enforced=$enforced -v pool=$POOL \
    -v has_nodes=@HAS_NODES@ -v select="$(setting SelectType)" "$LIMITS"
}
