"""The codes of what gets into a structure by the way, and says nothing of the protein's work."""

KINDS = {
    "a salt of the buffer": (
        "SO4 SUL SO3 PO4 PI 2HP NO3 SCN AZI NH4 CL BR IOD F LI RB CS ACT ACY FMT CIT FLC TLA TAR "
        "MLI MLA CAC BO3 BO4 SOD POT"
    ),
    "a buffer": "TRS TAM MES EPE MPO BTB B3P BCN PIN NHE CXS IMD 144",
    "a solvent or a cryoprotectant": (
        "GOL EDO EGL PGO PGR PDO MPD MRD BU1 BU2 BU3 HEZ DMS DMF MOH EOH IPA POL TBU ACN CCN DIO "
        "URE GAI DOD"
    ),
    "a polyethylene glycol": (
        "PEG PGE PG0 PG4 PG5 PG6 1PE 2PE 7PE P33 P4G P6G PE3 PE4 PE5 PE8 12P 15P XPE 1PG ETX MXE"
    ),
    "a reducing agent": "BME SEO HED DTT DTU DTV DTD TCE",
    "a detergent or a lipid for crystals": (
        "BOG BNG HTG SOG LMT LMU DMU UMQ LMN LDA C8E CE9 CPS SDS HTO OLA OLB OLC MPG"
    ),
    "a heavy atom for phasing": (
        "HG MMC EMC PT AU AUC OS IR PB CD TL XE KR SM EU GD TB HO YB LU IUM"
    ),
    "a cap on the end of a chain": "ACE NH2 NME",
    "unidentified in its file": "UNX UNL",
}
ADDITIVES = {code: kind for kind, codes in KINDS.items() for code in codes.split()}
