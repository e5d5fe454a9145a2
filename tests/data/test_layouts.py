"""Made-up rows under headers in the manner of several operators. Each trip goes from 7 at 08:55 to 9 at 09:10."""

# ruff: noqa: E501
import pytest

from bikecast.errors import InvalidInputError

S, E = "2023-06-21 08:55:03", "2023-06-21 09:10:03"
LAYOUTS = {
    "Trip Id,Trip  Duration,Start Station Id,Start Time,Start Station Name,End Station Id,End Time,End Station Name,Bike Id,User Type": "#,900,7,06/21/2023 08:55,Bay St,9,06/21/2023 09:10,King St,55,Casual",
    "trip_id,trip_start_time,trip_stop_time,trip_duration_seconds,from_station_name,to_station_name": "#,21/6/2023 8:55,21/6/2023 9:10,900,7,9",
    "start_date,emplacement_pk_start,end_date,emplacement_pk_end,duration_sec,is_member": f"{S}.123,7,{E}.123,9,900,1",
    "STARTSTATIONNAME,STARTSTATIONARRONDISSEMENT,STARTSTATIONLATITUDE,STARTSTATIONLONGITUDE,ENDSTATIONNAME,ENDSTATIONARRONDISSEMENT,ENDSTATIONLATITUDE,ENDSTATIONLONGITUDE,STARTTIMEMS,ENDTIMEMS": "7,Verdun,45.4,-73.5,9,Verdun,45.5,-73.6,1687352103000,1687353003000",
    "fecha;idBike;fleet;trip_minutes;geolocation_unlock;address_unlock;unlock_date;locktype;unlocktype;geolocation_lock;address_lock;lock_date;station_unlock;dock_unlock;unlock_station_name;station_lock;dock_lock;lock_station_name": f"2023-06-21;#;1.0;15.0;{{'type': 'Point'}};Calle A;{S};STATION;STATION;{{'type': 'Point'}};Calle B;{E};7.0;21;7 - Sol;9.0;14;9 - Colón",
    "_id,user_day_code,idunplug_station,idunplug_base,idplug_station,idplug_base,travel_time,unplug_hourTime": "#,ab12,7,3,9,4,900,2023-06-21T08:55:00-0400",
    "Genero_Usuario,Edad_Usuario,Bici,Ciclo_Estacion_Retiro,Fecha_Retiro,Hora_Retiro,Ciclo_EstacionArribo,Fecha Arribo,Hora_Arribo": "F,30,#,7,21/06/2023,8:55:03,9,21/06/2023,9:10:03",
    "Viaje_Id,Usuario_Id,Genero,Año_de_nacimiento,Inicio_del_viaje,Fin_del_viaje,Origen_Id,Destino_Id": f"#,77,M,1990,{S},{E},7,9",
    "id_recorrido,duracion_recorrido,fecha_origen_recorrido,id_estacion_origen,nombre_estacion_origen,direccion_estacion_origen,long_estacion_origen,lat_estacion_origen,fecha_destino_recorrido,id_estacion_destino,nombre_estacion_destino,id_usuario": f"#,900,{S},7,Congreso,Av. Uno 1,-58.4,-34.6,{E},9,Retiro,88",
    "TripId,UserId,Bike,CheckoutKioskName,ReturnKioskName,DurationMins,CheckoutDateLocal,ReturnDateLocal,CheckoutTimeLocal,ReturnTimeLocal": "#,4,12,7,9,15,2023-06-21,2023-06-21,08:55:03,09:10:03",
    "Trip ID,Bicycle ID,Checkout Date,Checkout Time,Checkout Kiosk ID,Checkout Kiosk,Return Kiosk ID,Return Kiosk,Trip Duration Minutes,Month,Year": "#,12,06/21/2023,8:55:03 AM,7,City Hall,9,Zilker Park,15,6,2023",
    "RouteID,PaymentPlan,StartHub,StartLatitude,StartLongitude,StartDate,StartTime,EndHub,EndLatitude,EndLongitude,EndDate,EndTime,BikeID,Distance_Miles,Duration": "#,Casual,7,45.5,-122.6,6/21/2023,8:55,9,45.6,-122.7,6/21/2023,9:10,6001,1.2,0:15:00",
    "Departure,Return,Bike,Departure station,Return station,Duration (sec.),Departure temperature (C),Number of stopovers": "2023-06-21 8:00,2023-06-21 9:00,#,7,9,900,17,0",
    "Start station,Start time,End station,End time": f"7,{S} -0400,9,{E} -0400",
    "seq_id,hubway_id,status,duration,start_date,strt_statn,end_date,end_statn,bike_nr,zip_code": "#,#,Closed,900,6/21/2023 08:55:00,7,6/21/2023 09:10:00,9,B001,'02116",
    "BOOKING_HAL_ID;VEHICLE_HAL_ID;DATE_BOOKING;DATE_FROM;DATE_UNTIL;START_RENTAL_ZONE;START_RENTAL_ZONE_HAL_ID;END_RENTAL_ZONE;END_RENTAL_ZONE_HAL_ID": f"#;5;2023-06-20 01:02:03;{S};{E};Am Markt;7;Alte Oper;9",
    "Row;STARTTIME;ENDTIME;STARTLAT;STARTLON;ENDLAT;ENDLON;RENTAL_IS_STATION;RENTAL_STATION_NAME;RETURN_IS_STATION;RETURN_STATION_NAME": f"#;{S};{E};48,1;11,5;48,2;11,6;1;7;1;9",
    "UID wynajmu,Numer roweru,Data wynajmu,Data zwrotu,Stacja wynajmu,Stacja zwrotu,Czas trwania": f"#,57,{S},{E},7,9,15",
    "rent_time,rent_station,return_time,return_station,rent,infodate": "2023-06-21 08:00:00,7,2023-06-21 09:00:00,9,00:15:00,2023-06-21",
    "자전거번호,대여일시,대여 대여소번호,대여 대여소명,대여거치대,반납일시,반납대여소번호,반납대여소명": f"SPB-#,{S},7,망원역,0,{E},9,합정역",
    "date,start,end,from,to": "2023-06-21,08:55,09:10,7,9",
    "started_at,ended_at,origin,destination,total": "45098.371562,45098.381979,7,9,3",
}  # fmt: skip


def an_hour_later(row):
    for old, new in (
        ("9:", "10:"),
        ("010:", "10:"),
        ("8:", "9:"),
        (".38", ".423"),
        (".371", ".413"),
        ("3530", "3566"),
        ("3521", "3557"),
    ):
        row = row.replace(old, new)
    return row


@pytest.mark.parametrize(("headers", "row"), LAYOUTS.items(), ids=[headers[:30] for headers in LAYOUTS])
def test_columns_are_found_by_what_their_headers_mean(importer, headers, row):
    done = importer("\n".join([headers, row.replace("#", "1"), an_hour_later(row).replace("#", "2")]))
    assert done.busy() == {("2023-06-21T08:00", "7"): 1, ("2023-06-21T09:00", "7"): 1}
    assert done.busy("arrivals") == {("2023-06-21T09:00", "9"): 1}


def test_a_file_without_headers_is_read_by_its_shape_or_by_numbers(importer):
    assert importer(f"{S},7,{E},9,900,1\n").totals() == {"7": 1}
    assert importer(f"7,9,{S},{E}\n", columns=["start_time=3", "start_station_id=1"]).totals() == {"7": 1}


def test_an_unknown_layout_shows_its_headers_and_the_flag(importer):
    content = f"alfa,bravo,charlie,delta\n{S},{E},7,9\n"
    with pytest.raises(InvalidInputError, match=r"'alfa', 'bravo', 'charlie', 'delta'.*--column start_time=HEADER"):
        importer(content)
    roles = ["start_time=Alfa", "end_time=bravo", "start_station_id=charlie", "end_station_id=delta"]
    assert importer(content, columns=roles).totals() == {"7": 1}
    with pytest.raises(InvalidInputError, match="no file has that column"):
        importer(content, columns=[*roles, "duration=echo"])
    with pytest.raises(InvalidInputError, match="Roles: start_time"):
        importer(content, columns=["begin=alfa"])


def test_stations_under_unknown_headers_are_not_passed_over(importer):
    content = f"start_time,end_time,start_loc_x,end_loc_x\n{S},{E},7,9\n"
    with pytest.raises(InvalidInputError, match=r"--column start_station_id=HEADER.*--whole-system"):
        importer(content)
    assert importer(content, whole_system=True).busy() == {("2023-06-21T08:00", ""): 1}
