"""Words that people and tools use for one thing. A word may stand in several groups."""

RELATED = """
    size big large space bytes length small | time date timestamp duration elapsed
    slow latency duration elapsed took | fast quick speed performance optimize | memory mem ram oom heap
    disk storage volume filesystem | cpu processor core | delete remove drop destroy purge erase unlink
    clear reset flush empty wipe | add create new insert | stop shutdown close kill terminate halt
    stop cancel abort interrupt quit exit | start launch init boot begin | restart reboot reload respawn
    pause suspend sleep wait delay | retry attempt backoff repeat | limit max cap quota threshold ceiling
    least min lower floor | password secret credential token key | login auth signin logon authenticate
    permission denied forbidden access privilege | reject refuse denied invalid cannot
    allow permit enable accept grant | forbid prevent prohibit disallow block deny | address addr url host ip
    public external internet exposed | private internal hidden | folder directory dir path
    picture image img photo icon | mail email smtp | price cost fee charge amount
    hide suppress disable omit silence quiet | turn switch toggle enable disable
    skip ignore exclude omit bypass
    setting config option param preference flag | version release ver revision | upgrade update bump
    dependency require deps | database db sql | crash panic fatal abort segfault | hang timeout stuck block
    count number total num | argument param args | function func def method | kubernetes k8s
    owner author user maintainer | exception error raise throw | complain warn | deprecate obsolete legacy
    replace substitute instead supersede rename | undo revert rollback restore | copy clone duplicate
    move rename relocate | merge combine join concat | split separate divide | sort order rank
    search find lookup match query | save write written wrote store persist | load read open import
    download fetch pull retrieve | send upload push publish post | print show display output
    check verify validate ensure | compare diff equal | convert transform cast encode parse
    compress zip gzip deflate archive | encrypt cipher crypto | secure ssl tls https | certificate cert pem
    checksum hash digest sha | parallel concurrent thread worker jobs | connection conn socket
    message msg | package pkg module library | request req | response resp reply | context ctx
    transaction txn xact | temporary tmp temp | source src origin | destination dest dst target
    true false boolean bool | integer int numeric | string str text | list array sequence
    dictionary dict map | null none nil empty | default fallback | missing absent lack
    expire ttl lifetime stale | interval period frequency every often | language locale lang translation i18n
    license copyright | documentation docs manual readme
    latitude longitude coordinate
    state status phase | type kind category | name title label | mandatory required must
    javascript js | typescript ts | python py | webassembly wasm | markdown md | windows win32
    macos darwin osx apple | postgresql postgres pg | administrator admin root superuser
    once one single | twice two double
"""
